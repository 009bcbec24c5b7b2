from pathlib import Path

import pytest
from PIL import Image
from shipped import ONE_OF_EACH_KIND


@pytest.mark.parametrize("experiment", [*ONE_OF_EACH_KIND, "kettle", "valley"])
def test_report_and_plot_work_on_every_solver(command, experiment):
    done = command(f"experiment={experiment}", "ticks=20", "output.every=10")
    report = command("report", done.path)
    assert report.status == 0
    assert all(budget in report.out for budget in done.dataset.budget.values)
    assert command("plot", done.path, "-o", "figure.svg").status == 0
    drawn = Path("figure.svg").read_text()
    assert "budget errors" in drawn
    blocks = [block for block in done.dataset.processes.split() if "transfer" not in block]
    assert all(f"<!-- {block} " in drawn for block in blocks)


def test_reports_hold_each_solvers_summary(command):
    valley = " ".join(command("report", command("experiment=valley").path).out.split())
    assert "tree 4 20 100 500 2500" in valley
    assert "tree tree 600 599.974 3 3" in valley
    kettle = " ".join(command("report", command("experiment=kettle").path).out.split())
    assert "H2O_s 1 0" in kettle
    assert "transition_ended boil" in kettle
    assert "heat +54000" in kettle


@pytest.mark.parametrize("suffix, start", [("png", b"\x89PNG"), ("PDF", b"%PDF")])
def test_formats_and_results_with_the_budgets_alone(command, suffix, start):
    path = command("experiment=valley", "ticks=0", "output.variables=[]").path
    assert (
        command("plot", path, "-o", f"new/a.{suffix}").status == command("report", path).status == 0
    )
    assert Path(f"new/a.{suffix}").read_bytes().startswith(start)
    assert "suffixes" in command("plot", path, "-o", "a.doc").err
    assert "no field to animate" in command("plot", path, "-o", "a.gif").err
    assert not list(Path().glob("a.*"))


def test_a_gif_has_a_frame_for_each_snapshot(command):
    assert command("plot", command("ticks=4").path, "-o", "a.gif").status == 0
    assert Image.open("a.gif").n_frames == 5


NAMES = ["NO", "007", "a/b", r"$\x$", "[red]", "_hidden", "ñ [/]"]


def test_odd_names_survive_everywhere(command):
    resources = ", ".join(f"'{name}': {{initial: 1}}" for name in NAMES)
    Path("s.yaml").write_text(
        f"name: '{NAMES[3]}'\nticks: 2\ngrid: {{nx: 2, nz: 2}}\nprocesses: [pool_b]\n"
        f"pool_b: {{resources: {{{resources}}}}}",
        "utf-8",
    )
    run, sweep = command("s.yaml"), command("-m", "s.yaml", "name='[red]','$x$','007'")
    assert sweep.dataset.name.values.tolist() == ["[red]", "$x$", "007"]
    assert all(name in command("report", run.path).out for name in NAMES)
    assert "[red]" in command("report", sweep.path).out
    assert command("verify", run.path).status == 0
    for done in run, sweep:
        assert done.dataset.pool_b_resource.values.tolist() == sorted(NAMES)
        assert command("plot", done.path, "-o", "a.svg").status == 0
        drawn = Path("a.svg").read_text("utf-8").replace(r"\$", "$")
        assert all(f"{name} -->" in drawn for name in NAMES)
