"""The services of one process, wired together from its settings."""

from .cache import ModelCache
from .database import Database
from .datasets import Datasets
from .jobs.broker import Broker
from .jobs.submit import Jobs
from .registry import Registry
from .settings import Settings
from .storage import Files


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url or settings.sqlite_url("tastemix.sqlite"))
        self.files = Files(settings.files_url or str(settings.embedded("files")))
        self.broker = Broker(settings)
        self.datasets = Datasets(self.database, self.files)
        self.registry = Registry(self.database, self.files)
        self.models = ModelCache(self.registry, self.datasets, settings.cached_models)
        self.jobs = Jobs(self.database, self.datasets)
