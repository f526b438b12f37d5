FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src \
    && useradd --system openclaw-web && install --directory --owner openclaw-web --mode 700 /data
USER openclaw-web
ENV OPENCLAW_WEB_HOME=/data PYTHONUNBUFFERED=1
VOLUME /data
EXPOSE 8787
ENTRYPOINT ["openclaw-web"]
CMD ["serve", "--host", "0.0.0.0"]
