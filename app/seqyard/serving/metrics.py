"""What the server counts, for Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("seqyard_requests", "Requests answered.", ["path", "status"], registry=own)
        self.seconds = Histogram("seqyard_request_seconds", "Time to answer.", ["path"], registry=own)
        self.batch = Histogram(
            "seqyard_batch_lines", "Lines answered together.", buckets=[2**n for n in range(11)], registry=own
        )
        self.waiting = Gauge("seqyard_waiting_lines", "Lines of unanswered requests.", registry=own)
