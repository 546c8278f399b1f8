def once_before(monkeypatch, owner, name, action):
    """Runs the action just before the next call of a function."""
    original = getattr(owner, name)

    def intercept(*arguments, **keywords):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, intercept)
