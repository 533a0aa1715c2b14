"""What each job read and wrote, by contents. Dates say nothing once a backup has been restored."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from causalgrid.workflow import paths
from causalgrid.workflow.fingerprints import text_digest
from causalgrid.workflow.folder.ownership import Folder
from causalgrid.workflow.folder.tidying import unpromised
from causalgrid.workflow.inputs import all_files
from causalgrid.workflow.plan import Plan
from causalgrid.workflow.settings import Settings

Digests = dict[str, str | None]


@dataclass(frozen=True)
class Receipt:
    settings: str  # a digest of the rule's param
    sources: Digests  # the user's files, by path
    inputs: Digests  # other jobs' outputs, by name
    outputs: Digests

    def save(self, root: Path, job: str) -> None:
        (path := _path(root, job)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, root: Path, job: str) -> "Receipt | None":
        """None if it is absent or was cut short: the job then runs again."""
        try:
            return cls(**json.loads(_path(root, job).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None


def is_current(plan: Plan, folder: Folder, rule: str, wildcards: paths.Wildcards) -> bool:
    """Whether a job's outputs are those that it would make now: all of them, and no others."""
    if not (receipt := Receipt.load(folder.root, paths.job_name(rule, wildcards))):
        return False
    if rule == "report" and folder.analyses() - plan.study.analyses.keys():
        return False
    settings, files = Settings(plan), receipt.inputs | receipt.outputs
    return (
        receipt.settings == text_digest(settings.of(rule, wildcards))
        and digests_of(folder, files) == files
        and digests_of(folder, all_files(settings.sources(rule, wildcards))) == receipt.sources
        and set(folder.ours(*unpromised(rule, wildcards))) <= receipt.outputs.keys()
    )


def out_of_date(plan: Plan) -> Iterator[str]:
    """The rule of each job whose receipt does not hold."""
    folder = Folder(plan.results)
    for rule, wildcards, _ in paths.jobs_of(plan.study):
        if not is_current(plan, folder, rule, wildcards):
            yield rule


def digests_of(folder: Folder, files: Iterable[str | Path]) -> Digests:
    return {str(file): folder.digest(file) for file in files}


def _path(root: Path, job: str) -> Path:
    return root / paths.RECEIPTS / f"{job}.json"
