"""The manifests against Kubernetes's schemas. test_image.py runs their containers."""

import pytest
from kubernetes_validate import ValidationError, validate
from kubernetes_validate.utils import latest_version
from manifests import KEY_FILE, build, of_kind, resources, variables_of

OLDEST = "1.30"
STORE = {"NEARKIN_STORAGE_URL": "s3://bucket"}


@pytest.fixture(scope="module", params=["single", "replicas"])
def found(request):
    return resources(request.param, store=STORE)


@pytest.mark.parametrize("version", [OLDEST, latest_version()])
def test_every_resource_fits_its_schema(found, version):
    for resource in found:
        validate(resource, version, strict=True)
    (service,) = of_kind(found, "Service").values()
    with pytest.raises(ValidationError):
        validate(service | {"spec": {"misspelt": 1}}, version, strict=True)


def test_every_pod_is_restricted_and_limited(found):
    for deployment in of_kind(found, "Deployment").values():
        pod = deployment["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert container["securityContext"] == {
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert [m["name"] for m in container["volumeMounts"]] == [v["name"] for v in pod["volumes"]]


def test_the_service_leads_to_the_apis_and_only_they_have_the_key_and_probes(found):
    (service,) = of_kind(found, "Service").values()
    (port,) = service["spec"]["ports"]
    for deployment in of_kind(found, "Deployment").values():
        template = deployment["spec"]["template"]
        (container,) = template["spec"]["containers"]
        is_api = container["args"][0] == "serve"
        labels = template["metadata"]["labels"]
        assert (service["spec"]["selector"].items() <= labels.items()) == is_api
        assert (KEY_FILE.items() <= variables_of(found, container).items()) == is_api
        assert ("readinessProbe" in container) == ("livenessProbe" in container) == is_api
        if is_api:
            assert container["ports"] == [{"name": port["targetPort"], "containerPort": 8000}]


@pytest.mark.parametrize("layout", ["single", "replicas"])
def test_there_is_no_default_key(layout):
    refusal = build(layout, store=STORE)
    assert refusal.returncode != 0
    assert "key.env" in refusal.stderr
