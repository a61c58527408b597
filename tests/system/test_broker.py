from tests.support.processes import wait_until
from tests.support.shape_model import reply, source

RUN = ("run", "mine", "--input", "topic=sheep", "--detach")


def test_a_full_worker_whose_run_ends_while_redis_is_down_takes_runs_again(clustered, redis_server, chat_model):
    clustered.env |= chat_model.environment
    clustered.python(
        f"from pipelines.models import Crew; Crew.objects.create(name='mine', source={source('simple')!r})"
    )
    chat_model.default = reply
    chat_model.script(lambda request: redis_server.kill() or reply(request))
    clustered.run(*RUN)
    worker = clustered.worker().wait_for_output(" succeeded")
    worker.wait_for_output("Couldn't ack")
    redis_server.start()

    clustered.run(*RUN)

    wait_until(lambda: worker.output.count(" succeeded") == 2, seconds=40, what="the second run")
    assert len(chat_model.requests) == 6
