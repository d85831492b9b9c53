"""Serves a small Transformers vision model as an OpenAI-compatible endpoint, for development.

pip install torch transformers pillow
python scripts/serve_vision_model.py HuggingFaceTB/SmolVLM-256M-Instruct 8001
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from transformers import AutoModelForImageTextToText, AutoProcessor

MOST_TOKENS = 40


def as_blocks(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {"type": "image", "url": block["image_url"]["url"]} if "image_url" in block else block
        for block in content
    ]


def complete(request: dict[str, Any]) -> dict[str, Any]:
    messages = [{**each, "content": as_blocks(each["content"])} for each in request["messages"]]
    prompt = processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    length = prompt["input_ids"].shape[1]
    output = model.generate(
        **prompt, max_new_tokens=MOST_TOKENS, output_logits=True, return_dict_in_generate=True
    )
    written = output.sequences[0, length:]
    tops = [row[0].log_softmax(-1).topk(request.get("top_logprobs", 0)) for row in output.logits]
    logprobs = [
        {
            "token": processor.decode(token),
            "top_logprobs": [{"logprob": value} for value in top.values.tolist()],
        }
        for token, top in zip(written, tops, strict=True)
    ]
    choice = {
        "message": {
            "role": "assistant",
            "content": processor.decode(written, skip_special_tokens=True),
        },
        "finish_reason": "length" if len(written) == MOST_TOKENS else "stop",
        "logprobs": {"content": logprobs},
    }
    return {
        "choices": [choice],
        "usage": {"prompt_tokens": length, "completion_tokens": len(written)},
    }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(complete(request)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    name, port = sys.argv[1:]
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype="float32")
    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
