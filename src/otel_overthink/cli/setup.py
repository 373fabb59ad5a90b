"""Commands that write files for other programs."""

import logging
from argparse import Namespace

from otel_overthink.core.config import load_config

log = logging.getLogger(__name__)


def stack(args: Namespace) -> None:
    from otel_overthink.stack.files import Wiring, stack_files, write_stack

    config, default = load_config(args.config, preset=args.preset), Wiring()
    wiring = Wiring(
        args.target or config.listen,
        args.alertmanager or default.alertmanager,
        args.webhook or "",
        args.grafana or default.grafana,
    )
    contents = stack_files(config.rules, wiring)
    for copy in write_stack(args.folder, contents):
        log.warning("replaced a file that differed; the old one is %s", copy)
    print(f"Wrote {len(contents)} files to {args.folder}. In that folder, run `docker compose up -d`")
    print("(Docker Desktop: `docker compose -f compose.yaml -f compose.desktop.yaml up -d`), or natively:")
    print("  prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090")
    print(f"  alertmanager --config.file=alertmanager.yml --web.listen-address={wiring.alertmanager} \\")
    print("    --cluster.listen-address= --storage.path=alertmanager-data")
    if not wiring.webhook:
        log.warning("Alertmanager has no receiver yet: pass --webhook URL, or add one to alertmanager.yml")
