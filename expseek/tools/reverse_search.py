"""The only code in the tools that sends an image out: to the service that the user named."""

import httpx

from expseek.errors import InputError, ServiceError
from expseek.settings import Settings
from expseek.tools.observation import Hit
from expseek.tools.web_search import PassingFault, Reply, as_hits, with_retries

ATTEMPT_SECONDS = 20.0
_KEY = "EXPSEEK_REVERSE_IMAGE_API_KEY"
_REFUSALS = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
_REJECTIONS = (httpx.codes.BAD_REQUEST, 413, 415, 422)


def search_by_image(data_url: str, settings: Settings) -> list[Hit]:
    """Raises ServiceError for an outage, and InputError for an image that the service rejects."""
    return as_hits(with_retries(lambda: _ask(data_url, settings)).results)


def _ask(data_url: str, settings: Settings) -> Reply:
    key = settings.reverse_image_api_key
    refused = ServiceError(f"the reverse image service refused the key: set a valid {_KEY}")
    try:
        response = httpx.post(
            str(settings.reverse_image_url),
            json={"image": data_url},
            headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {},
            timeout=ATTEMPT_SECONDS,
            follow_redirects=False,  # A redirect would take the image to another service.
        )
        if response.status_code in _REFUSALS:
            raise refused
        if response.status_code not in _REJECTIONS:
            return Reply.model_validate(response.raise_for_status().json())
    except UnicodeEncodeError:
        raise refused from None
    except (httpx.HTTPError, ValueError):
        raise PassingFault("the reverse image service is down: check --reverse-image-url") from None
    raise InputError("the reverse image service rejected this image")
