FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY scheduler scheduler
RUN python -m venv --without-pip /opt/loadline \
	&& python -m pip --python /opt/loadline/bin/python install \
		--no-cache-dir --no-compile --only-binary :all: --constraint constraints.txt .
# Nothing imports NumPy's tests.
RUN find /opt/loadline/lib -type d -name tests -prune -exec rm -r {} +
# Nor these extensions of CEL, which are 26 MB.
RUN find /opt/loadline/lib -path '*/cel_expr_python/ext/*' -regextype egrep -regex '.*/ext_(encoders|lists|math|proto)\..*' -delete
# Bytecode is compiled now because the file system is read-only later.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/loadline/lib

FROM python:3.11-slim-bookworm
# The base image comes without the standard library's bytecode.
RUN python -m compileall -q -x 'site-packages|/tests?/' /usr/local/lib/python3.11
COPY --from=build /opt/loadline /opt/loadline
# Loadline does no linear algebra, so NumPy need not start a thread for each of the node's cores.
ENV PATH=/opt/loadline/bin:$PATH \
	OPENBLAS_NUM_THREADS=1
USER 65532:65532
EXPOSE 10250
EXPOSE 8888
ENTRYPOINT ["loadline"]
CMD ["run"]
