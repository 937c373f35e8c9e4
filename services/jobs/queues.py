"""Know which workers are alive, and so which queue a job's message goes to."""

from collections import Counter

from sqlalchemy import delete, func, select, update

from ..database import Database, DatabaseDown, Now
from ..tables import Job, Worker
from .broker import Broker
from .leases import failed

_ALIVE = Worker.alive_until > Now()
_FORGET_WORKER_SECONDS = 3600
_DEVICES = {"cpu": "cpu", "gpu": "cuda"}  # The jobs that only this queue's workers take ask for this device.


class Queues:
    def __init__(self, database: Database, broker: Broker) -> None:
        self._database = database
        self.broker = broker

    def attend(self, worker: str, queues: list[str], seconds: float, fault: str | None = None) -> None:
        """A worker says that it is alive for so much longer, and why it cannot run jobs if it cannot."""
        state = {"alive_until": Now() + seconds, "fault": fault}
        row = self._database.insert(Worker).values(id=worker, queues=queues, **state)
        with self._database.write() as session:
            session.execute(row.on_conflict_do_update(index_elements=["id"], set_=state))
            session.execute(delete(Worker).where(Worker.alive_until < Now() - _FORGET_WORKER_SECONDS))

    def workers(self) -> Counter[str]:
        """Count the workers that can run each queue's jobs."""
        with self._database.read() as session:
            able = session.scalars(select(Worker.queues).where(_ALIVE, Worker.fault.is_(None)))
            return Counter(queue for queues in able for queue in queues)

    def faulty_workers(self) -> int:
        with self._database.read() as session:
            return session.scalar(select(func.count()).where(_ALIVE, Worker.fault.is_not(None))) or 0

    def fail_stranded(self, queues: list[str], fault: str) -> None:
        """Fail the queued jobs that a faulty worker would have taken, unless another worker can."""
        able = self.workers()
        devices = [_DEVICES[queue] for queue in queues if not able[queue]]
        if not able:
            devices.append("auto")
        stranded = update(Job).where(Job.status == "queued", Job.device.in_(devices))
        with self._database.write() as session:
            session.execute(stranded.values(failed("worker_unusable", fault)))

    def queue_for(self, device: str) -> str:
        if device == "cuda":
            return "gpu"
        if device == "auto" and self.workers()["gpu"]:
            return "gpu"
        return "cpu"

    def wake(self, job: str) -> bool:
        """The queue is chosen anew each time, so an `auto` job leaves one whose workers have gone."""
        try:
            with self._database.read() as session:
                device = session.scalars(select(Job.device).where(Job.id == job)).one()
                queue = self.queue_for(device)
        except DatabaseDown:
            return False
        return self.broker.publish(job, queue)
