# docker build -t unpatch . && docker run -p 8000:8000 -e UNPATCH_TOKEN unpatch
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/unpatch && /opt/unpatch/bin/pip install --no-cache-dir '.[serve]'

FROM python:3.14-slim
COPY --from=build /opt/unpatch /opt/unpatch
ENV PATH=/opt/unpatch/bin:$PATH UNPATCH_HOST=0.0.0.0 UNPATCH_PORT=8000
USER 65534:65534
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['UNPATCH_PORT'])); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["unpatch"]
CMD ["serve"]
