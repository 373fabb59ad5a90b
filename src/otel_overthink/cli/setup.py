"""Commands that write files for other programs."""

import logging
from argparse import Namespace

from otel_overthink.config.file import load_config
from otel_overthink.config.locations import default_state_dir
from otel_overthink.count.rules import Urgency
from otel_overthink.errors import UserError
from otel_overthink.install import pi
from otel_overthink.install import service as services

log = logging.getLogger(__name__)


def stack(args: Namespace) -> None:
    from otel_overthink.stack.files import Wiring, stack_files, write_stack

    config, default = load_config(args.config, preset=args.preset), Wiring()
    wiring = Wiring(
        args.target or config.listen,
        args.alertmanager or default.alertmanager,
        args.webhook or "",
        args.grafana or default.grafana,
        Urgency[args.min_urgency] if args.min_urgency else config.min_urgency,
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


def install(args: Namespace) -> None:
    address = args.listen or load_config(args.config).listen
    print(f"Wrote {pi.install(args.state_dir or default_state_dir(), address.url)}. Restart Pi, or type /reload in it.")


def uninstall(args: Namespace) -> None:
    path = pi.uninstall()
    print(f"Removed {path}." if path else "The Pi extension is not installed.")


def service(args: Namespace) -> None:
    manager = services.manager()
    if args.action == "install":
        load_config(args.config)  # a mistake shows now, not in the service's log
        services.write(manager, _run_arguments(args))
        print(f"Wrote {manager.file}.", flush=True)
        if not args.no_start:
            manager.start()
            print(f"It runs now and at each login. For its output: {manager.see_output}")
    elif manager.file.exists():
        try:
            manager.stop()
        except UserError as error:
            log.warning("%s", error)
        manager.file.unlink()
        print(f"Removed {manager.file}. The store and the config are kept.")
    else:
        print("The service is not installed.")


def _run_arguments(args: Namespace) -> list[str]:
    options = {
        "config": args.config and args.config.absolute(),
        "state-dir": args.state_dir and args.state_dir.absolute(),
        "preset": args.preset,
        "listen": args.listen,
        "min-urgency": args.min_urgency,
    }
    return [
        *(str(path.absolute()) for path in args.paths),
        *(f"--{name}={value}" for name, value in options.items() if value),
        *(f"--notify={url}" for url in args.notify),
        *(["--no-desktop"] if args.no_desktop else []),
    ]
