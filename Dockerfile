# Untested: no image has been built from this file.
FROM python:3.13-slim

RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir /source \
    && useradd --uid 10001 --create-home queuewatch \
    && install --directory --owner queuewatch --mode 700 /data

USER queuewatch
ENV QUEUEWATCH_DATA_DIR=/data
VOLUME /data
EXPOSE 8470
ENTRYPOINT ["queuewatch"]
CMD ["serve", "--host", "0.0.0.0"]
