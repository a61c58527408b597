from tests.support.processes import wait_until
from tests.support.shape_model import reply, source

RUN = ("run", "mine", "--input", "topic=sheep", "--detach")
REGISTER = f"from pipelines.models import Crew; Crew.objects.create(name='mine', source={source('simple')!r})"
OTHER_CONNECTIONS = """
from django.db import connection
cursor = connection.cursor()
cursor.execute("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
print(cursor.fetchall())
"""


def test_a_full_worker_whose_run_ends_while_redis_is_down_takes_runs_again(clustered, redis_server, chat_model):
    clustered.env |= chat_model.environment
    clustered.python(REGISTER)
    chat_model.default = reply
    chat_model.script(lambda request: redis_server.kill() or reply(request))
    clustered.run(*RUN)
    worker = clustered.worker().wait_for_output(" succeeded")
    redis_server.start()

    clustered.run(*RUN)

    wait_until(lambda: worker.output.count(" succeeded") == 2, seconds=40, what="the second run")
    assert len(chat_model.requests) == 6


def test_a_worker_outlasts_a_redis_that_refuses_writes_as_it_does_on_a_full_disk(clustered, redis_server):
    worker = clustered.worker()
    redis_server.client().config_set("min-replicas-to-write", 1)
    try:
        worker.wait_for_output("Connection to broker lost")
    finally:
        redis_server.client().config_set("min-replicas-to-write", 0)

    wait_until(lambda: redis_server.client().info("clients")["blocked_clients"], what="it to wait for messages again")
    assert worker.running


def test_a_worker_keeps_its_connection_between_runs_and_replaces_a_broken_one(clustered, postgres_server, chat_model):
    def run_and_list_connections():
        run = clustered.json(*RUN)["run"]
        worker.wait_for_output(f"run {run} succeeded")
        return clustered.python(OTHER_CONNECTIONS)

    clustered.env |= chat_model.environment
    clustered.python(REGISTER)
    chat_model.default = reply
    worker = clustered.worker()

    first = run_and_list_connections()
    assert first == run_and_list_connections() != "[]"
    postgres_server.stop()
    postgres_server.start()
    assert run_and_list_connections() not in (first, "[]")
