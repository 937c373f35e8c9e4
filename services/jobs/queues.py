"""Which workers are alive, and so which queue a job's message goes to."""

from collections import Counter

from sqlalchemy import delete, select

from ..database import Database, DatabaseDown, Now
from ..tables import Job, Worker
from .broker import Broker


class Queues:
    def __init__(self, database: Database, broker: Broker) -> None:
        self._database, self.broker = database, broker

    def attend(self, worker: str, queues: list[str], seconds: float) -> None:
        """A worker says that it is alive for so much longer."""
        row = self._database.insert(Worker).values(id=worker, queues=queues, alive_until=Now() + seconds)
        with self._database.write() as session:
            session.execute(row.on_conflict_do_update(index_elements=["id"], set_={"alive_until": Now() + seconds}))
            session.execute(delete(Worker).where(Worker.alive_until < Now() - 3600))

    def workers(self) -> Counter[str]:
        """How many serve each queue."""
        with self._database.read() as session:
            alive = session.scalars(select(Worker.queues).where(Worker.alive_until > Now()))
            return Counter(queue for queues in alive for queue in queues)

    def queue_for(self, device: str) -> str:
        return "gpu" if device == "cuda" or (device == "auto" and self.workers()["gpu"]) else "cpu"

    def wake(self, job: str) -> bool:
        """The queue is chosen anew each time, so an `auto` job leaves one whose workers have gone."""
        try:
            with self._database.read() as session:
                queue = self.queue_for(session.scalars(select(Job.device).where(Job.id == job)).one())
        except DatabaseDown:
            return False
        return self.broker.publish(job, queue)
