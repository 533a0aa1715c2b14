"""`causalgrid check`: build the panel, describe it, and screen each analysis."""

from pathlib import Path

from causalgrid.analyses.registry import screen
from causalgrid.errors import located
from causalgrid.panel.build import prepare_study
from causalgrid.panel.ledger import describe_entry
from causalgrid.parallel.overview import overviews_of
from causalgrid.report.facts import panel_sentence, variable_facts
from causalgrid.report.tables import shown
from causalgrid.results import aligned
from causalgrid.workflow.plan import make_plan


def check_study(config: Path) -> None:
    study = (plan := make_plan(config)).study
    with located(config):
        panel, entries = prepare_study(study, plan.in_the_dag, plan.used_columns)
        facts = shown(variable_facts(panel, overviews_of(panel)))
        print(study.title, panel_sentence(panel), "", sep="\n")
        print(*aligned([[*facts.columns], *facts.to_numpy().tolist()]), "", sep="\n")
        for name, entry in entries.items():
            print(f"{name}: {describe_entry(entry)}", *entry["notes"], sep="\n  ")
        for name, analysis in study.analyses.items():
            with located(f"analyses.{name}"):
                size = screen(panel, analysis)
            reasoning = plan.graphs[name]["reasoning"] if name in plan.graphs else []
            print(f"analysis {name}: can be fitted, on {size}", *reasoning, sep="\n  ")
    print("\nThe config and its inputs are sound.")
