"""A server on loopback with the routes of both engines, and one way to misbehave."""

import contextlib
import http.server
import json
import threading
import time
import zlib

KEY = "not-to-be-printed"


def next_token(context):
    return zlib.crc32(repr(context).encode()) % 500


class MockServer(http.server.ThreadingHTTPServer):
    """Its `fault` strikes a prompt that shares its first `reach` tokens with a cached one."""

    def __init__(self, settings, fault=None, *, reach=8, gap=5.0, dtype="float32"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.settings, self.fault, self.reach = settings | {"dtype": dtype}, fault, reach
        self.gap = gap
        """How much less likely than the right token a wrong one is."""
        self.cache, self.aborts, self.seen = set(), {}, []
        self.turn = threading.Lock()
        self.is_dead = self.is_mute = False
        self.can_slow = True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for abort in self.aborts.values():
            abort.set()
        self.shutdown()
        self.server_close()

    def answer(self, rid, prompt, count):
        """The tokens, and how the request ends."""
        start, context = tuple(prompt[: self.reach]), list(prompt)
        fault = self.fault if start in self.cache or not self.reach else None
        self.cache.add(start)
        aborted = self.aborts[rid] = threading.Event()
        if fault == "dies":
            self.is_dead = True
        self.is_mute |= fault == "no-replies"
        if fault in ("stalls", "dies") or self.is_mute:
            aborted.wait()
            return [], "abort"
        if fault == "says-nothing":
            return [], "length"
        if fault == "slow-forward":
            with self.turn:
                time.sleep(1.5)
        if fault == "slow-reply":  # The scheduler is done, and the tokens are on their way.
            aborted.wait()
        for index in range(count + (fault == "overruns")):
            context.append(next_token(context) + (fault == "wrong" and index == 0))
        return context[len(prompt) :], "length"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.server.fault == "redirects":
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.close_connection = True
            return
        with self.server.turn:
            settings = self.server.settings
            parts = {"model_config": settings, "cache_config": {}, "scheduler_config": {}}
        self._reply(settings | {"vllm_config": parts})

    def do_POST(self):
        server, route = self.server, self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])) or "{}")
        server.seen.append((route, body))
        if route in ("/generate", "/v1/completions"):
            self._generate(body)
        elif self.headers["Authorization"] != f"Bearer {KEY}":
            self._reply({}, 401)
        else:
            if route in ("/flush_cache", "/reset_prefix_cache"):
                server.cache.clear()
            elif route == "/abort_request" and server.fault != "no-replies":
                server.aborts[body["rid"]].set()
            elif "mode=abort" in self.path:
                for abort in server.aborts.values():
                    abort.set()
            elif route == "/slow_down":
                self._reply({}, 200 if server.can_slow else 403)
                return
            self._reply({})

    def _generate(self, body):
        prompt = body.get("input_ids") or body["prompt"]
        if self.server.fault == "rejects":
            self._reply({"error": self.headers["Authorization"]}, 400)
        elif not body.get("stream"):
            best = next_token(prompt)
            logprobs = {best: -1.0, best + 1: -1.0 - self.server.gap}
            named = {f"token_id:{token}": value for token, value in logprobs.items()}
            pairs = [[value, token, None] for token, value in logprobs.items()]
            about = {"output_top_logprobs": [pairs]}
            self._reply({"meta_info": about, "choices": [{"logprobs": {"top_logprobs": [named]}}]})
        else:
            self.send_response(200)
            self.end_headers()
            count = body.get("max_tokens") or body["sampling_params"]["max_new_tokens"]
            tokens, end = self.server.answer(body.get("rid", object()), prompt, count)
            chunk = {
                "output_ids": tokens,
                "meta_info": {
                    "prompt_tokens": len(prompt),
                    "completion_tokens": len(tokens),
                    "finish_reason": {"type": end},
                },
                "choices": [{"index": 0, "token_ids": tokens, "finish_reason": end}],
            }
            chunks = [chunk, chunk | {"output_ids": tokens[-1:], "choices": []}]
            with contextlib.suppress(OSError):  # As after an abort, the last token comes again.
                self.wfile.write("".join(f"data: {json.dumps(c)}\n\n" for c in chunks).encode())
            self.close_connection = True

    def _reply(self, document, status=200):
        self.close_connection = True
        if not self.server.is_dead:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())
