"""The page's HTTP interface. Every URL starts with a secret token."""

import logging
import secrets
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

from flask import Flask, Response, abort, request, send_file
from pydantic import ValidationError
from waitress import create_server
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from datamodules.errors import InputError
from experiments.artifacts.run_directory import RunDirectory
from experiments.labelling.api import Json, PageApi, PageRequest
from experiments.labelling.history import ConflictError
from experiments.labelling.images import IMAGE_SIZES, encode_image

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 2**20  # waitress stores a whole body before the token is checked.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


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

    lock = Lock()

    def call_api(method: Callable[[PageRequest], Json]) -> Json:
        values = request.json if request.method == "POST" else request.args.to_dict()
        page_request = PageRequest.model_validate(values)
        with lock:
            return method(page_request)

    readers = (
        "task",
        "progress",
        "description",
        "queue",
        "similar",
        "gallery",
        "details",
        "history",
        "name",
    )
    writers = {
        "answers": api.save_answers,
        "undo": api.undo_edit,
        "redo": api.redo_edit,
        "rename": api.rename_class,
        "adapt": api.start_adaptation,
        "audit": api.start_audit,
        "publish": api.publish_audit,
    }
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for name in readers:
        app.add_url_rule(f"/{name}", name, partial(call_api, getattr(api, f"get_{name}")))
    for name, method in writers.items():
        app.add_url_rule(f"/{name}", name, partial(call_api, method), methods=["POST"])

    @app.get("/image/<any(large, small):size>/<int:number>/<int:index>")
    def get_image(size: str, number: int, index: int) -> Response:
        with lock:
            view = api.task.get_view(number)
        if index >= len(view.paths):
            abort(404)
        view.files.validate_images([view.paths[index]])
        return _send_image(
            encode_image(view.root, view.paths[index], view.levels, IMAGE_SIZES[size])
        )

    @app.get("/example/<any(large, small):size>/<int:index>")
    def get_example(size: str, index: int) -> Response:
        if index >= len(api.task.source_paths):
            abort(404)
        return _send_image(
            encode_image(Path(), api.task.source_paths[index], {}, IMAGE_SIZES[size])
        )

    @app.post("/certified")
    def download_certificate() -> Response:
        with lock:
            session = api.task.get_audit(PageRequest.model_validate(request.json).run)
            with session.store.file.lock:
                file = session.publish_for_download()
        return send_file(file, mimetype="text/csv", as_attachment=True)

    for error_type, status in ((InputError, 400), (ConflictError, 409), (OSError, 507)):
        app.register_error_handler(error_type, partial(_send_error, status))
    app.register_error_handler(ValidationError, _send_validation_error)
    refusal = Response(
        "The URL lacks its token. Open the one that reshift label printed last.", 403
    )
    app.wsgi_app = DispatcherMiddleware(refusal, {f"/{token}": app.wsgi_app})  # type: ignore[method-assign]
    return app


def _send_image(data: bytes) -> Response:
    return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})


def _send_error(status: int, error: Exception) -> tuple[Json, int]:
    return {"error": str(error).replace("`", "")}, status


def _send_validation_error(error: ValidationError) -> tuple[Json, int]:
    key = str(next(iter(error.errors()[0]["loc"]), "request"))
    if key in ("label", "new_label"):
        return {"error": "A class name has at most 255 characters, on one line."}, 400
    return {"error": f"The {key.replace('_', ' ')} is not valid."}, 400


def serve_page(run: RunDirectory, port: int) -> None:
    api, token = PageApi(run), secrets.token_urlsafe(24)
    if (latest := api.task.runs[-1]).path != run.path:
        print(f"Continuing with {latest.path}, which was adapted from it.")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every busy moment.
    try:
        server: Any = create_server(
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
    print(f"Answers are saved in {api.task.store.file.path}. Ctrl+C stops the server.", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        server.run()
    finally:
        api.job.stop()
