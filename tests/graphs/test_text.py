"""dagitty's text, read and written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgrid import CausalgridError, Dag
from causalgrid.graph.dagitty import Text

EXPORTED = """\ufeffdag {\r
bb="-3.5,-2,2.5,1.5"
"Forest loss" [outcome,pos="1.400,1.621"]
"Say \\"so\\"" [adjusted,pos="-0.3,-0.082"]
Conflict [exposure,pos="-2.200,1.597"]
U [latent,pos="1e-1,-1.52"]
Conflict -> "Forest loss" [pos="-0.5,2.1"]
U -> { Conflict "Forest loss" }
Conflict <- "Say \\"so\\"" <-> U
}
"""


def test_the_web_editors_export_is_read_whole_and_written_back():
    dag = Dag.parse(EXPORTED)
    assert (dag.exposures, dag.outcomes, dag.latent) == (("Conflict",), ("Forest loss",), {"U"})
    assert dag.adjusted == {'Say "so"'}
    assert dag.positions["U"] == (0.1, -1.52)
    assert set(dag.parents("Conflict")) == {"U", 'Say "so"'}
    assert dag.confounded == (('Say "so"', "U"),)
    assert dag.open_path() == "Conflict <- U -> Forest loss"
    assert Dag.parse(dag.to_dagitty()) == dag
    assert len(dag.plot().axes[0].texts) == 4 + 5


@given(st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True))
def test_any_names_survive_writing(names):
    dag = Dag(Text(dict.fromkeys(names), [tuple(names[:2])], [tuple(names[1:])]))
    assert Dag.parse(str(dag)) == dag


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*'{}[]=;,"\\#-<> \nXY', "dag", "->", "<->", "latent", "pos"])))
def test_any_text_gives_a_graph_or_a_message(pieces):
    try:
        dag = Dag.parse("".join(pieces))
    except CausalgridError:
        return
    assert Dag.parse(str(dag)) == dag


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { A -> B -> C -> A }", "cycle: A -> B -> C -> A"),
        ("A -> A", "cycle: A -> A"),
        ("dag {\nA -> B\nB => C\n}", r"line 3, column 4: '>' is not expected.*\nB => C\n   \^"),
        ("dag { A -- B }", "column 9: '-' is not expected"),
        ("dag { A -> }", "column 12: a name is expected"),
        ("dag { A -> B", "a closing } is missing"),
        ('dag { "A -> B }', "a closing quote is missing"),
        ("dag { U [latnet] }", "Did you mean 'latent'"),
        ("dag { U -> X [latent] }", "follows an edge"),
        ("dag { S [selected] }", "selection"),
        ("pdag { A -> B }", "not every direction is known"),
        ("{" * 2000, "nested too deeply"),
        ("dag { }", "no nodes"),
    ],
)
def test_a_fault_is_pointed_at(text, message):
    with pytest.raises(CausalgridError, match=message):
        Dag.parse(text)


def test_an_unknown_node_is_named_with_the_near_one():
    with pytest.raises(CausalgridError, match="Did you mean 'Rain'"):
        Dag.parse("Rain -> X -> Y").d_separated("X", "Y", given=["Rian"])
