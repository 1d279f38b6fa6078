"""KernelGYM's routes."""

import asyncio
import json
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

import warpvet
from warpvet.serve import Refusal
from warpvet.serve.access import admit
from warpvet.serve.protocol import read_field, read_request
from warpvet.serve.task_queue import Job, TaskQueue

MOST_BODY_BYTES = 16 << 20
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


def make_application(queue: TaskQueue, token: str | None, time_limit: float) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            admit(request.headers, token)
            return await handler(request)
        except Refusal as refusal:
            status = refusal.status
            return web.json_response({"detail": str(refusal)}, status=status, headers=_HEADERS.get(status))

    async def evaluate(request: web.Request) -> web.Response:
        # A long text takes a while to check, and other requests must go on meanwhile.
        parsed = await asyncio.to_thread(read_request, await _body(request), time_limit)
        result = await _result(queue.submit([parsed])[0])
        if result["status"] == "failed":
            # The machine is at fault. A client tries again after this status, and punishes the kernel for any other.
            raise Refusal(503, result["error_message"])
        return web.json_response(result)

    async def evaluate_batch(request: web.Request) -> web.Response:
        body = await _body(request)
        name, tasks = read_field(body, "batch_id", str), read_field(body, "tasks", list)
        if not tasks:
            raise Refusal(422, "tasks is empty")
        parsed = await asyncio.to_thread(lambda: [read_request(task, time_limit) for task in tasks])
        results = [await _result(job) for job in queue.submit(parsed)]
        completed = sum(result["status"] == "completed" for result in results)
        counts = {"total_tasks": len(results), "completed_tasks": completed, "failed_tasks": len(results) - completed}
        return web.json_response({"batch_id": name, "batch_status": "completed", **counts, "results": results})

    async def status(request: web.Request) -> web.Response:
        name = request.match_info["id"]
        job = queue.find(name)
        message = job.future.result()["error_message"] if job.future.done() else None
        return web.json_response({"task_id": name, "status": job.status(), "error_message": message})

    async def results(request: web.Request) -> web.Response:
        job = queue.find(request.match_info["id"])
        if not job.future.done():
            raise Refusal(404, "the task has not finished")
        return web.json_response(job.future.result())

    async def health(request: web.Request) -> web.Response:
        jobs, trouble = queue.health
        load = {"tasks": queue.load(), "capacity": queue.capacity, "jobs": jobs}
        answer = {"status": "healthy", "warpvet": warpvet.__version__, "queue_status": load}
        if trouble is None:
            return web.json_response(answer)
        return web.json_response(answer | {"status": "unhealthy", "detail": trouble}, status=503)

    application = web.Application(middlewares=[guard], client_max_size=MOST_BODY_BYTES)
    application.add_routes(
        [
            web.post("/evaluate", evaluate),
            web.post("/evaluate/batch", evaluate_batch),
            web.get("/status/{id:.+}", status),
            web.get("/results/{id:.+}", results),
            web.get("/health", health),
        ]
    )
    return application


async def _body(request: web.Request) -> Any:
    # A web page may send any other type to loopback without asking first.
    if request.content_type != "application/json":
        raise Refusal(415, "the Content-Type must be application/json")
    try:
        return json.loads(await request.read())
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(413, "the body is over the limit of 16 MiB") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the body is not JSON: {error}") from None


async def _result(job: Job) -> dict[str, Any]:
    # The task goes on if its client leaves, since that may ask again.
    return await asyncio.shield(asyncio.wrap_future(job.future))
