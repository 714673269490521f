def choose(turn):
    return {"discrete": turn.avail_actions.argmax(1)[:, None]}  # the first legal move
