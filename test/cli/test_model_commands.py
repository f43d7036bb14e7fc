"""`hierpose models`, and the model check of `hierpose doctor`."""

from conftest import run_hierpose


def test_models_marks_the_automatically_selected_networks(default_inference):
    rows = [line.split() for line in run_hierpose("models").splitlines()]
    assert [row[0] for row in rows if row[1:2] == ["auto"]] == list(default_inference.names.values())


def test_doctor_names_an_invalid_model_file(tmp_path):
    path = tmp_path / "invalid.onnx"
    path.write_text("not a network")
    env = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "101"}
    report = run_hierpose("doctor", settings={"pose2d.detector": path}, expected_status=1, env=env)
    assert any(line.startswith("FAULT") and str(path) in line for line in report.splitlines())
