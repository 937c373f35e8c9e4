"""A job's database row is the truth. A Celery message only wakes a worker."""
