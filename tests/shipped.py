"""The shipped configs, for tests that drive a solver without the pipeline."""

from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.inputs.text.yaml_text import parse_yaml
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.pipeline.scenario.compose.groups import SHIPPED

EXPERIMENTS = list(Composer().options("experiment"))
# For slow checks of what a result holds: between them, these have every solver and kind of output.
ONE_OF_EACH_KIND = ["grazer", "ignition", "patches", "chemostat", "receptors", "npzd"]
VALLEY_SPECIES = parse_yaml((SHIPPED / "species/valley.yaml").read_text("utf-8"), "", "")


def processes_of(experiment, *overrides):
    words = [f"experiment={experiment}", "stepping=fixed", "initial_state=stated", *overrides]
    return prepare(Composer(), words).simulation.processes
