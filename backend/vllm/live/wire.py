"""vLLM's HTTP routes. All but the completions need VLLM_SERVER_DEV_MODE=1."""

import contextlib
import threading
import urllib.parse

from slotsim.backend.live.client.wire import Call, Data, Wire

_PASSED_ON = ("n", "ignore_eos", "cache_salt", "priority")
_PARTS = {"kv_transfer_config": "kv_connector", "speculative_config": "num_speculative_tokens"}


class VllmWire(Wire):
    key_variable = "VLLM_API_KEY"
    round_trip_route = "/is_sleeping"
    _is_paused = _is_asleep = False

    def settings(self) -> Data:
        config = self.ask("GET", "/server_info?config_format=json").json()["vllm_config"]
        settings = {
            **config["model_config"],
            **config["cache_config"],
            **config["scheduler_config"],
        }
        if "policy" in settings:
            settings["scheduling_policy"] = settings["policy"]
        for part, key in _PARTS.items():
            if part in config:
                settings[key] = (config[part] or {}).get(key)
        return settings

    def generate(self, calls: list[Call], accepted: threading.Event) -> None:
        if len(calls) == 1:
            self._complete(calls[0], accepted)
            return
        # One message cannot carry several limits. A paused server queues them for one step.
        must_pause = not self._is_paused
        if must_pause:
            self._operate("/pause", mode="keep", clear_cache=False)
        for call in calls:
            queued = threading.Event()
            threading.Thread(target=self._complete, args=(call, queued), daemon=True).start()
            queued.wait(1)
            self.round_trip()
        if must_pause:
            self._operate("/resume")
        accepted.set()

    def _complete(self, call: Call, accepted: threading.Event) -> None:
        options = call.options
        body = {
            "prompt": call.prompt,
            "max_tokens": options["generate"],
            "temperature": 0,
            "stream": True,
            "return_token_ids": True,
            **{key: options[key] for key in _PASSED_ON if key in options},
            **({"stop_token_ids": options["stop"]} if "stop" in options else {}),
        }
        if "logprob_start" in options:
            body["prompt_logprobs"] = 0
        for chunk in self.events("/v1/completions", body, [call], accepted):
            for choice in chunk["choices"]:
                answer, tokens = call.answers[choice["index"]], choice.get("token_ids") or []
                answer.tokens = answer.tokens + tokens
                answer.context_length = len(call.prompt)
                answer.end = answer.end or choice.get("finish_reason")

    def next_logprobs(self, context: list[int]) -> dict[int, float]:
        body = {"prompt": context, "max_tokens": 1, "temperature": 0, "logprobs": 20}
        reply = self.ask("POST", "/v1/completions", body | {"return_tokens_as_token_ids": True})
        likeliest = reply.json()["choices"][0]["logprobs"]["top_logprobs"][0]
        return {int(name.rpartition(":")[2]): logprob for name, logprob in likeliest.items()}

    def abort(self, call: Call) -> None:
        """A client aborts by hanging up."""
        for answer in call.answers:
            answer.end = answer.end or "abort"
        if call.stream is not None:
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # It has ended already.
                call.stream.raw.shutdown()

    def abort_with_reply(self, call: Call) -> None:
        self._operate("/pause", mode="abort", clear_cache=False)
        self._operate("/resume")

    def control(self, step: Data) -> None:
        clears, host = step.get("mode", "retract") == "retract", not step.get("keep_host")
        mode = step.get("running", "keep")
        match step["do"]:
            case "abort_all":
                self.routes_used.add("/abort_requests")
                self.ask("POST", "/abort_requests", {})
            case "flush":
                self._reset(preempts=step.get("preempt", False), host=host)
            case "pause" if step.get("sleep"):
                self._is_paused = self._is_asleep = True
                self._operate("/sleep", level=int(clears), mode=mode, reset_connector=host)
            case "pause":
                self._is_paused = True
                self._operate("/pause", mode=mode, clear_cache=clears)
            case "resume":
                self._operate("/wake_up" if self._is_asleep else "/resume")
                self._is_paused = self._is_asleep = False

    def flush(self) -> bool:
        return self._reset(preempts=False, host=True)

    def _reset(self, *, preempts: bool, host: bool) -> bool:
        flags = {"reset_running_requests": preempts, "reset_external": host}
        return bool(self._operate("/reset_prefix_cache", **flags).get("success", True))

    def _operate(self, route: str, **query: object) -> Data:
        self.routes_used.add(route)
        reply = self.ask("POST", f"{route}?{urllib.parse.urlencode(query).lower()}")
        return dict(reply.json() or {}) if reply.content else {}
