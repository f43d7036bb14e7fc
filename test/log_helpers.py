"""Log capture that is independent of the handlers and propagation that other tests have configured."""


def record_warnings(monkeypatch, module):
    """Return the list to which the warnings of `module.logger` are appended."""
    messages = []
    monkeypatch.setattr(module.logger, "warning", lambda template, *arguments: messages.append(template % arguments))
    return messages
