# A step's image, with Python and the gpud package and no CUDA. Its context is build/dist.
FROM python:3.12-slim
COPY gpud-*.whl /tmp/
RUN pip install --no-cache-dir /tmp/gpud-*.whl "kfp>=2.3,<3"
USER 1000:1000
