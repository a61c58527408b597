FROM python:3.11.13-slim-bookworm

# Backups use pg_dump, which must not be older than the server in docker-compose.yml.
# The picture of a cited page needs a Chinese font, if its PDF does not embed one.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client-15 fonts-wqy-microhei \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /source/
RUN pip install --no-cache-dir --requirement /source/requirements.txt
COPY . /source/
RUN pip install --no-cache-dir --no-deps /source && rm -rf /source

RUN useradd --uid 10001 --create-home --home-dir /data crewkeep
USER crewkeep
WORKDIR /data
ENV CREWKEEP_HOME=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8000

CMD ["crewkeep", "serve", "--host", "0.0.0.0"]
