"""SGLang's HTTP routes."""

import threading

from slotsim.backend.live.client.wire import Call, Data, Wire


class SGLangWire(Wire):
    key_variable = "SGLANG_ADMIN_API_KEY"
    round_trip_route = "/server_info"

    def settings(self) -> Data:
        return dict(self.ask("GET", self.round_trip_route).json())

    def generate(self, calls: list[Call], accepted: threading.Event) -> None:
        bodies = [self._body(call) for call in calls]
        lists = {key: [each[key] for each in bodies] for key in ("rid", "input_ids")}
        lists["sampling_params"] = [each["sampling_params"] for each in bodies]
        answers = [answer for call in calls for answer in call.answers]
        body = bodies[0] | lists if len(calls) > 1 else bodies[0]
        for chunk in self.events("/generate", body, calls, accepted):
            answer, about = answers[chunk.get("index", 0)], chunk["meta_info"]
            finish, tokens = about.get("finish_reason") or {}, chunk.get("output_ids") or []
            if finish.get("status_code"):
                answer.end = self.quoted(f"error: {finish.get('message')}")
                continue
            # A chunk has all the tokens so far, or the new ones, or after an abort the last again.
            start = max(about.get("completion_tokens", 0) - len(tokens), 0)
            if tokens and start <= len(answer.tokens):
                answer.tokens = answer.tokens[:start] + tokens
            answer.context_length = answer.context_length or about.get("prompt_tokens")
            answer.end = finish.get("type")

    def _body(self, call: Call) -> Data:
        options = call.options
        sampling: Data = {key: options[key] for key in ("n", "ignore_eos") if key in options}
        sampling |= {"max_new_tokens": options["generate"], "stop_token_ids": options.get("stop")}
        body: Data = {key: options[key] for key in ("priority", "cache_salt") if key in options}
        body |= {
            "rid": call.id,
            "input_ids": call.prompt,
            "stream": True,
            "sampling_params": sampling | {"temperature": 0},
        }
        if "logprob_start" in options:
            body |= {"return_logprob": True, "logprob_start_len": options["logprob_start"]}
        if "session" in options:
            parent = options.get("last_turn") if options.get("names_last_turn") else None
            body["session_params"] = {"id": options["session"], "rid": parent}
        return body

    def next_logprobs(self, context: list[int]) -> dict[int, float]:
        body = {"input_ids": context, "sampling_params": {"temperature": 0, "max_new_tokens": 1}}
        reply = self.ask(
            "POST", "/generate", body | {"return_logprob": True, "top_logprobs_num": 20}
        )
        likeliest = reply.json()["meta_info"]["output_top_logprobs"][0]
        return {token: logprob for logprob, token, *_ in likeliest}

    def abort(self, call: Call) -> None:
        self.ask("POST", "/abort_request", {"rid": call.id})

    def control(self, step: Data) -> None:
        match step["do"]:
            case "open":
                options = {"streaming": step.get("streaming", True), "timeout": step.get("seconds")}
                body = {"session_id": step["session"], "capacity_of_str_len": 0, **options}
                self.ask("POST", "/open_session", body)
            case "close":
                self.ask("POST", "/close_session", {"session_id": step["session"]})
            case "abort_all":
                self.ask("POST", "/abort_request", {"rid": "", "abort_all": True})
            case "flush":
                self.flush()
            case "pause":
                self._operate("/pause_generation", {"mode": step.get("mode", "retract")})
            case "resume":
                self._operate("/continue_generation", {})

    def flush(self) -> bool:
        self.routes_used.add("/flush_cache")
        return bool(self.ask("POST", "/flush_cache", may=400).ok)

    def slow_down(self, seconds: float | None) -> bool:
        # Without an admin key it is forbidden, and the player goes by the tokens that it sees.
        is_slow = self.ask("POST", "/slow_down", {"forward_sleep_time": seconds}, may=403).ok
        if is_slow:
            self.routes_used.add("/slow_down")
        return bool(is_slow)

    def _operate(self, route: str, body: Data) -> None:
        self.routes_used.add(route)
        self.ask("POST", route, body)
