"""`loadline demo`."""

from importlib.util import find_spec

import click

from scheduler.model.errors import UserError


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave the sandbox up for kubectl, until Ctrl-C.")
def command(keep: bool) -> None:
    """Compare Loadline with kube-scheduler on a throwaway local cluster.

    It runs a real etcd and kube-apiserver, fetched once from conda-forge, and never touches your kubeconfig.
    """
    if not all(map(find_spec, ("rattler", "cryptography"))):
        raise UserError(
            "the demo needs the `sandbox` extra: install Loadline again as `kube-loadline[sandbox]`"
        )
    # Imported late, so that `loadline --help` works without the extra.
    from scheduler.cli.commands.demo.tour import give_tour

    give_tour(keep=keep)
