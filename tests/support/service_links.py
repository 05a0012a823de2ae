"""The variables that Kubernetes gives a pod for each Service in its namespace."""


def service_links(service, protocol="tcp", port=8000):
    name, address = service.upper().replace("-", "_"), "127.0.0.77"
    url, of_port = f"{protocol}://{address}:{port}", f"{name}_PORT_{port}_{protocol.upper()}"
    return {
        f"{name}_SERVICE_HOST": address,
        f"{name}_SERVICE_PORT": str(port),
        f"{name}_SERVICE_PORT_HTTP": str(port),
        f"{name}_PORT": url,
        of_port: url,
        f"{of_port}_PROTO": protocol,
        f"{of_port}_PORT": str(port),
        f"{of_port}_ADDR": address,
    }
