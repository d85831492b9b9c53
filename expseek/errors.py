"""Errors, sorted by who must act. Each message is one line that says what to do."""


class ExpseekError(Exception):
    """The base of every error that expseek raises on purpose."""


class InputError(ExpseekError, ValueError):
    """The caller must change a question, a setting or a file."""


class ServiceError(ExpseekError):
    """The operator must look at a model, an embedder or another service."""


class RefusedPromptError(ServiceError):
    """The server works, but will not take this prompt."""


class ContextFullError(RefusedPromptError):
    """The prompt does not fit in the model's context window."""


class UnreadableReplyError(ServiceError):
    """The model answered, but not in the form that was asked for."""


class StoreError(ExpseekError):
    """The operator must look at the folder that holds knowledge and traces."""
