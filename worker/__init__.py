"""The Celery worker, and the child process that runs its jobs."""
