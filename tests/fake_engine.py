"""Stands in for vLLM and SGLang: it really loads weights and samples, with plain transformers.

As a script it takes the arguments of `vllm serve`.
"""

import argparse
import contextlib
import copy
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class FakeEngine(ThreadingHTTPServer):
    # One for all: two loads at once would leave transformers patched for every later test.
    lock = threading.Lock()

    request_queue_size = 256

    def __init__(self, model, port=0, raw_logprobs=False, context=8192, host="127.0.0.1"):
        super().__init__((host, port), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.raw_logprobs, self.context = raw_logprobs, context
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.base, self.label = AutoModelForCausalLM.from_pretrained(model), "default"
        self.adapters, self.requests = {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def bodies(self, *routes):
        return [body for route, body in self.requests if route in routes]

    def answer(self, route, body):
        match route.partition("?")[0].removeprefix("/v1"):
            case "/models":
                names = ["base", *self.adapters]
                return {"data": [{"id": name, "max_model_len": self.context} for name in names]}
            case "/completions":
                return self.vllm(body)
            case "/generate":
                return self.sglang(body)
            case "/load_lora_adapter":
                self.adapters[body["lora_name"]] = self.adapted(body["lora_path"])
            case "/unload_lora_adapter":
                del self.adapters[body["lora_name"]]
            case "/collective_rpc":
                self.reload(body["kwargs"]["weights_path"])
            case "/update_weight_version":
                self.label = body["new_version"]
            case "/update_weights_from_disk":
                self.reload(body["model_path"])
                self.label = body["weight_version"]
            case other if other not in ("/health", "/sleep", "/wake_up"):
                raise KeyError(other)
        return {}

    def adapted(self, folder):
        from peft import PeftModel

        return PeftModel.from_pretrained(copy.deepcopy(self.base), folder).merge_and_unload()

    def reload(self, folder):
        self.base = AutoModelForCausalLM.from_pretrained(folder)

    def vllm(self, body):
        model = {"base": self.base, **self.adapters}[body["model"]]
        bias = torch.zeros(model.config.vocab_size)
        if allowed := body["allowed_token_ids"]:
            bias.fill_(-torch.inf)[allowed] = 0
        drawn = list(self.draw(model, body["prompt"], body["max_tokens"], body["seed"], bias, body))
        as_ids = body.get("return_tokens_as_token_ids")
        name = "token_id:{}".format if as_ids else self.tokenizer.decode
        choice = {
            "logprobs": {
                "tokens": [name(token) for token, _ in drawn],
                "token_logprobs": [logprob for _, logprob in drawn],
            },
            "weight_versions": [{"version": self.label, "start": 0, "end": len(drawn)}],
        }
        return {"choices": [{"index": 0, "text": "", **choice}]}

    def sglang(self, body):
        model, asked = (
            {None: self.base, **self.adapters}[body["lora_path"]],
            body["sampling_params"],
        )
        bias = torch.zeros(model.config.vocab_size)
        for token, value in (asked["logit_bias"] or {}).items():
            bias[int(token)] = value
        limit, seed = asked["max_new_tokens"], asked["sampling_seed"]
        drawn = self.draw(model, body["input_ids"], limit, seed, bias, asked)
        logprobs = [[logprob, token, None] for token, logprob in drawn]
        return {"meta_info": {"output_token_logprobs": logprobs, "weight_version": self.label}}

    @torch.no_grad()
    def draw(self, model, prompt, limit, seed, bias, asked):
        generator, cache, ids = torch.Generator().manual_seed(seed), None, []
        while len(ids) < limit:
            output = model(torch.tensor([ids[-1:] or prompt]), cache=cache)
            logits, cache = output.logits[0, -1], output.cache
            logprobs = ((logits + bias) / asked["temperature"]).log_softmax(0)
            ids.append(token := int(torch.multinomial(logprobs.exp(), 1, generator=generator)))
            yield token, float((logits.log_softmax(0) if self.raw_logprobs else logprobs)[token])
            stopped = any(text in self.tokenizer.decode(ids) for text in asked["stop"])
            if stopped or token in asked["stop_token_ids"]:
                return


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        with self.server.lock:
            self.server.requests.append((self.path, body))
            try:
                status, reply = 200, self.server.answer(self.path, body)
            except (KeyError, OSError, ValueError) as error:
                status, reply = 404, {"error": repr(error)}
        raw = json.dumps(reply).encode()
        with contextlib.suppress(OSError):  # the client may have been interrupted
            self.send_response(status)
            self.send_header("Content-Length", str(len(raw)))
            self.end_headers()
            self.wfile.write(raw)

    do_GET = do_POST

    def log_message(self, *args):
        pass


class Logging(FakeEngine):
    def answer(self, route, body):
        print(route, flush=True)
        return super().answer(route, body)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--port", type=int)
    parser.add_argument("--logprobs-mode")
    parser.add_argument("--host")
    given, others = parser.parse_known_args()
    print(os.getpid(), *others, "--host", given.host, flush=True)
    is_raw = given.logprobs_mode != "processed_logprobs"
    Logging(given.model, given.port, is_raw, host=given.host).serve_forever()
