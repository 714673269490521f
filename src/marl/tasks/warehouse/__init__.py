"""The robot warehouse, by the rules of rware 2.0."""

from marl.tasks.warehouse.environment import Warehouse, WarehouseSettings

__all__ = ["Warehouse", "WarehouseSettings"]
