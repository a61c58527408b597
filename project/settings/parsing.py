"""Limits on the documents that are read."""

from project.settings.environment import env

# The largest file that is read, in megabytes.
CREWKEEP_MAX_DOCUMENT_MB = env.int("CREWKEEP_MAX_DOCUMENT_MB", 100, least=1)
# The most that a PDF or an Office file may hold once it is unpacked, in megabytes.
CREWKEEP_MAX_UNPACKED_MB = env.int("CREWKEEP_MAX_UNPACKED_MB", 200, least=1)
# The most pages in a PDF.
CREWKEEP_MAX_DOCUMENT_PAGES = env.int("CREWKEEP_MAX_DOCUMENT_PAGES", 5000, least=1)
# The most lines, paragraphs or rows in one file.
CREWKEEP_MAX_DOCUMENT_LINES = env.int("CREWKEEP_MAX_DOCUMENT_LINES", 500_000, least=1)
# The most memory that reading one file may take, in megabytes.
CREWKEEP_MAX_PARSING_MB = env.int("CREWKEEP_MAX_PARSING_MB", 1500, least=1)
# The longest that reading one file may take. Each page that needs OCR starts the time again.
CREWKEEP_MAX_PARSING_SECONDS = env.float("CREWKEEP_MAX_PARSING_SECONDS", 300, least=1)
