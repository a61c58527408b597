import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines.engine.questions import outcome_of
from pipelines.models import Approval
from pipelines.runs.approvals import approve, pending_approval, reject
from tests.support.shape_model import effects


def test_human_feedback_waits_and_routes_by_the_decision_not_by_the_default(add_shape, run_crew, model, user):
    run = run_crew(add_shape("Reviewed"))
    first = pending_approval(run)
    reject(run=run, by=user, comment="Approved? No.")
    approve(run=wait_for(run), by=user, comment="Lovely.")

    assert (first.draft.split()[:4], first.outcomes) == (["Fit", "to", "print?", "Draft1"], ["approved", "rejected"])
    assert wait_for(run).output == "Draft2 Lovely."
    assert (effects(model), run.model_calls) == ({"draft 1": 1, "draft 2": 1, "publish": 1}, 3)


def test_questions_wait_for_answers_while_a_parallel_step_finishes(add_code, run_crew, model, user):
    add_code(
        """
        import time
        from tests.support.flow_shapes import ask

        class Mine(Flow):
            @start()
            def interview(self):
                name = self.ask("Your name?", timeout=0.01)
                print("1. Tea")
                self.state["order"] = name, input("Which? ")

            @start()
            def research(self):
                report("research")
                time.sleep(0.3)
                ask("Research")

            @listen(and_(interview, research))
            def serve(self):
                return " ".join(self.state["order"])
        """,
        target=":Mine",
    )
    run, asked = run_crew("mine"), []
    for answer in ("Ada", "1"):
        asked.append((pending_approval(run).kind, pending_approval(run).draft))
        approve(run=run, by=user, comment=answer)
        wait_for(run)

    assert asked == [("question", "Your name?"), ("question", "1. Tea\nWhich? ")]
    assert (run.status, run.output, effects(model)) == (Status.SUCCEEDED, "Ada 1", {"research": 1})


def test_a_task_that_needs_approval_inside_a_step_waits_too(add_code, run_crew, model, user):
    add_code(
        "class Mine(Flow):\n @start()\n async def work(self): return await approved().akickoff({'topic': 'x'})",
        target=":Mine",
    )
    run = run_crew("mine")

    assert approve(run=run, by=user).task == "work/outline"
    assert (wait_for(run).output.split()[0], len(model.requests)) == ("Write", 2)


@pytest.mark.parametrize(
    ("decision", "comment", "outcomes", "chosen"),
    [
        ("approved", "", ["needs_revision", "Approved", "rejected"], "Approved"),
        ("rejected", "approved", ["approved", "rejected"], "rejected"),
        ("rejected", "Needs_Revision", ["approved", "rejected", "needs_revision"], "needs_revision"),
        ("rejected", "Too long.", ["approved", "rejected", "revise"], ("Too long.", ["rejected", "revise"])),
        ("approved", "", ["驳回", "通过"], "通过"),
        ("approved", "revise", ["approved", "revise"], "revise"),
        ("approved", "", ["ship", "hold"], ("Approved.", ["ship", "hold"])),
        ("rejected", "Wrong customer.", ["send", "discard"], "discard"),
        ("approved", "left", ["left", "right"], "left"),
    ],
)
def test_the_model_chooses_an_outcome_only_where_the_decision_leaves_a_choice(decision, comment, outcomes, chosen):
    assert outcome_of(Approval(decision=decision, comment=comment), outcomes, lambda *asked: asked) == chosen
