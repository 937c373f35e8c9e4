from fastapi import APIRouter
from sqlalchemy import select

from ..dependencies import Wired

router = APIRouter(prefix="/health", tags=["health"])


@router.get("/live")
async def live() -> dict[str, str]:
    """The process is up."""
    return {"status": "live"}


@router.get("/ready")
def ready(services: Wired) -> dict[str, str]:
    """The database answers."""
    with services.database.read() as session:
        session.execute(select(1))
    return {"status": "ready"}
