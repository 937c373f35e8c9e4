"""Wire the services of one process together from its settings."""

from .cache import ModelCache
from .database import Database
from .datasets import Datasets
from .jobs.broker import Broker
from .jobs.queues import Queues
from .jobs.requests import Stored
from .jobs.submit import Jobs
from .keys import Keys
from .orphans import Orphans
from .registry import Registry
from .settings import Settings
from .storage import Files


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url or settings.sqlite_url("tastemix.sqlite"))
        self.files = Files(settings.files_url or str(settings.embedded("files")))
        self.orphans = Orphans(self.database, self.files)
        self.queues = Queues(self.database, Broker(settings))
        self.keys = Keys(self.database, required=not settings.on_loopback)
        self.datasets = Datasets(self.database, self.files, self.orphans)
        self.registry = Registry(self.database, self.files, self.orphans)
        self.models = ModelCache(self.registry, self.datasets, settings.cached_models, settings.cached_megabytes)
        stored = Stored(self.datasets, self.files, self.models)
        self.jobs = Jobs(self.database, stored, self.queues, self.orphans, settings.max_queued_jobs)
