"""Other libraries' environments, made to keep our contract. Each is imported only when used."""
