"""The page's HTTP interface. Every URL starts with a secret token."""

import logging
import secrets
import signal
import sys
from threading import Lock
from typing import Any

from flask import Flask, Response, abort, request
from pydantic import BaseModel, ValidationError
from waitress import create_server
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from datamodules.errors import InputError
from experiments.artifacts.run_directory import RunDirectory
from experiments.labelling.job import AdaptationJob, find_latest_run
from experiments.labelling.workspace import Answer, ConflictError, Mode, Workspace

HOST, IMAGE_SIDES = "127.0.0.1", {"large": 2048, "small": 256}
MAX_REQUEST_BYTES = 2**20  # waitress stores a whole body before the token is checked.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Submission(BaseModel):
    run: str  # The run that the page shows.
    mode: Mode = "label"
    answers: list[Answer] = []
    size: int | None = None
    min_precision: float | None = None


class PageApi:
    """Each method is one URL. They run under one lock."""

    def __init__(self, run: RunDirectory) -> None:
        self.workspace, self.lock = Workspace(run), Lock()
        self.job: AdaptationJob | None = None
        self.changes: list[str] = []

    def get_state(self, mode: Mode) -> dict[str, Any]:
        progress = self.get_progress()
        return self.workspace.get_state(mode) | {"progress": progress}

    def get_progress(self) -> dict[str, Any]:
        job = self.job
        if job and job.process.poll() is None:
            return job.get_progress() | {"isRunning": True}
        if job and job.process.returncode:
            self.changes = [
                f"Adapting failed, and your answers are kept. {job.get_progress()['message']}"
            ]
        elif job:
            self.workspace, self.changes = job.finish()
        self.job = None
        return {"isRunning": False, "changes": self.changes}

    def save_answers(self) -> dict[str, Any]:
        submission = self._read_submission()
        return {"labels": self.workspace.save_answers(submission.mode, submission.answers)}

    def start_adaptation(self) -> dict[str, Any]:
        self._read_submission()
        self.job = self.job or AdaptationJob(self.workspace)
        return {}

    def advance_audit(self) -> dict[str, Any]:
        submission = self._read_submission()
        return {
            "lines": self.workspace.audit.advance(
                submission.size, submission.min_precision
            ).splitlines()
        }

    def _read_submission(self) -> Submission:
        submission = Submission.model_validate(request.json)
        if submission.run != self.workspace.run.path.name:
            raise ConflictError("Another tab has adapted again. This is the new run's queue.")
        return submission


def create_app(api: PageApi, token: str) -> Flask:
    app = Flask(__name__, static_url_path="")
    # A tunnel changes the port, so only the host name is checked.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)

    @app.before_request
    def validate_origin() -> None:
        if request.origin not in (None, request.host_url.removesuffix("/")):
            abort(403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if response.status_code == 200 and request.path.endswith(".js"):
            response.mimetype = "text/javascript"  # Windows' registry may say otherwise.
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def add_route(rule: str, function: Any, method: str) -> None:
        def call_locked(**arguments: Any) -> Any:
            with api.lock:
                return function(**arguments)

        app.add_url_rule(rule, rule, call_locked, methods=[method])

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    add_route("/state/<any(label, audit):mode>", api.get_state, "GET")
    add_route("/progress", api.get_progress, "GET")
    add_route("/answers", api.save_answers, "POST")
    add_route("/adapt", api.start_adaptation, "POST")
    add_route("/audit", api.advance_audit, "POST")

    @app.get("/image/<any(large, small):size>/<int:index>")
    @app.get("/example/<any(large, small):size>/<int:index>/<int:number>")
    def get_image(size: str, index: int, number: int | None = None) -> Response:
        workspace, side = api.workspace, IMAGE_SIDES[size]
        try:
            data = (
                workspace.encode_pool_image(index, side)
                if number is None
                else workspace.encode_example(index, number, side)
            )
        except IndexError:
            abort(404)
        return Response(
            data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"}
        )

    for error_type, status in (
        (InputError, 400),
        (ValidationError, 400),
        (ConflictError, 409),
        (OSError, 507),
    ):
        app.register_error_handler(
            error_type, lambda error, status=status: ({"error": str(error)}, status)
        )
    refusal = Response("Open the whole address that `reshift label` printed.", 403)
    app.wsgi_app = DispatcherMiddleware(refusal, {f"/{token}": app.wsgi_app})  # type: ignore[method-assign]
    return app


def serve_page(run: RunDirectory, port: int) -> None:
    if (latest := find_latest_run(run)).path != run.path:
        print(f"Continuing with {latest.path}, which was adapted from it.")
    api, token = PageApi(latest), secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every busy moment.
    try:
        server = create_server(
            create_app(api, token),
            host=HOST,
            port=port,
            threads=8,
            max_request_body_size=MAX_REQUEST_BYTES,
        )
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"--port {port} cannot be used: {error}. Choose another.") from None
    port = server.effective_port
    print(f"Open http://{HOST}:{port}/{token}/")
    print(f"From another computer, first run: ssh -L {port}:{HOST}:{port} THIS_HOST")
    print(f"Answers are saved in {latest.answers_file}. Ctrl+C stops the server.", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        server.run()
    finally:
        if api.job:
            api.job.process.terminate()
