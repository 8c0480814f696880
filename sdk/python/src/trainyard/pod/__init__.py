"""Files whose text is sent to the pods. They need only the standard library, of Python 3.8 or later."""
