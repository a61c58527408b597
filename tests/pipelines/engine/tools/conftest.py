import json

import pytest

from pipelines.engine.tools import TOOLS


@pytest.fixture
def use_tools(transactional_db, command, run_crew, model, tmp_path):
    """Run a JSON crew that names every tool, and whose model makes these calls and then claims success."""
    (tmp_path / "clerk" / "agents").mkdir(parents=True)
    agent = {"role": "Clerk", "goal": "Help", "backstory": "Careful", "tools": list(TOOLS)}
    task = {"name": "work", "description": "Do the work.", "expected_output": "A word", "agent": "clerk"}
    (tmp_path / "clerk" / "agents" / "clerk.json").write_text(json.dumps(agent))
    (tmp_path / "clerk" / "crew.json").write_text(json.dumps({"name": "clerk", "agents": ["clerk"], "tasks": [task]}))
    command("add_crew", "clerk", tmp_path / "clerk")

    def use(*calls, **options):
        model.script(*calls)
        model.default = "Saved!"
        run = run_crew("clerk", {}, **options)
        return run, model.requests[-1].tool_results

    return use
