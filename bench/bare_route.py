"""The ceiling for a FastAPI service: a route that only parses a search with pydantic."""

from fastapi import FastAPI, Response
from pydantic import BaseModel

app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})


class Search(BaseModel):
    vector: list[float] | str
    k: int = 10


@app.post("/search")
async def search(body: Search) -> Response:
    return Response(b'{"hits":[]}', media_type="application/json")
