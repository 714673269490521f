"""``marl serve``: a policy behind HTTP and JSON."""

from pathlib import Path

from marl.cli.flags import make_parser, within
from marl.core.paths import shown
from marl.deploy import server
from marl.deploy.client import read_token
from marl.deploy.players import TrainedPlayer, local_player


def main(argv: list[str]) -> int:
    parser = make_parser("serve", "POLICY", "Answer POST /act with a policy's actions, as JSON.")
    add = parser.add_argument
    add("policy", metavar="POLICY", help="a checkpoint's folder, 'random', or module:function")
    add("--host", default="127.0.0.1", help="any but loopback needs a token (default: %(default)s)")
    add("--port", type=within(int, 0, 65535), default=8000, help="0 for a free one (default: 8000)")
    add("--token-file", type=Path, metavar="FILE", help="holds the token that clients must send")
    flags = parser.parse_args(argv)

    token = flags.token_file and read_token(flags.token_file)
    server.check_exposure(flags.host, token)
    player, name, spec = local_player(flags.policy, flags.load_step), flags.policy, None
    if isinstance(player, TrainedPlayer):
        player.warm_up()
        name, spec = shown(player.checkpoint.path), player.checkpoint.spec
    running = server.make_server(server.make_app(player, spec, token))
    with server.listen(flags.host, flags.port) as listener:
        print(f"Serving {name} at {server.url_of(listener)}", flush=True)
        running.run([listener])
    return 0
