"""A user's notices and scans. Each acknowledged one must end as clauses that search serves."""

from memory.knowledge.models import Clause, Version
from memory.knowledge.retrieval import search
from tests.support.documents import saved_picture, scanned


class Uploads:
    """Documents are for everybody, so they carry no mark."""

    def __init__(self, client):
        self.client = client
        self.lot = f"Lot {client.user.pk}"
        self.name = f"parking-{client.user.pk}.md"
        # The text of each version of the one notice, and of each scan by its name.
        self.notices, self.scans = [], {}

    def upload_notice(self, step):
        text = f"{self.lot} closes on day {step}."
        self.client.post("/documents", files={"file": (self.name, f"# Parking\n{text}".encode())})
        self.notices.append(text)

    def upload_scan(self, step):
        name, text = f"taxi-{step}.png", f"Article 1 A taxi may cost {step + 20} euros."
        self.client.post("/documents", files={"file": (name, saved_picture(scanned(text)))})
        self.scans[name] = text

    def audit(self):
        stored = Clause.objects.filter(version__document__name=self.name).values_list("text", flat=True)
        for text in self.notices:
            copies = sum(text in clause for clause in stored)
            if copies != 1:
                yield f"the upload {text!r} is stored {copies} times"
        if self.notices:
            yield from self._audit_search(self.name, f"{self.lot} closes")

        for name, text in self.scans.items():
            clauses = list(Clause.objects.filter(version__document__name=name).values_list("label", "text", "ocr"))
            if clauses != [("Article 1", text, True)]:
                yield f"the scan of {text!r} ended as {clauses}"
            yield from self._audit_search(name, text)

    def _audit_search(self, name, query):
        in_force = Version.objects.in_force().filter(document__name=name).values_list("number", flat=True)
        served = [hit.version for hit in search(query, user=self.client.user, limit=50) if hit.document == name]
        if not served or served != list(in_force):
            yield f"search serves the versions {served} of {name}, and {list(in_force)} is in force"
