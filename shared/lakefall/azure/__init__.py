"""The Function App: turns events, queue messages and timer ticks into calls of `operations`."""
