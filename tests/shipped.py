"""The shipped configs, for tests that drive a solver without the pipeline."""

from wardian.pipeline.compose import SHIPPED, Composer
from wardian.pipeline.launch import prepare
from wardian.pipeline.yaml_text import parse_yaml

EXPERIMENTS = list(Composer().options("experiment"))
VALLEY_SPECIES = parse_yaml((SHIPPED / "species/valley.yaml").read_text("utf-8"), "", "")


def processes_of(experiment, *overrides):
    return prepare(Composer(), [f"experiment={experiment}", *overrides]).simulation.processes
