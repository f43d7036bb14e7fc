import pytest

from hierpose_ros.io.sources.frame_numbering import find_camera_series, parse_frame_numbering


@pytest.mark.parametrize(
    ("stems", "expected_indices"),
    [
        (["f8", "f9", "f10", "f14"], [0, 1, 2, 6]),
        (["000", "005", "010", "020"], [0, 1, 2, 4]),
        (["cam1_20240101_7_keypoints", "cam1_20240101_8_keypoints", "cam1_20240101_10_keypoints"], [0, 1, 3]),
        (["1700000000.0", "1700000000.125", "1700000000.25", "1700000000.5"], [0, 1, 2, 4]),
        (["t_9.75", "t_10", "t_10.25", "t_10.5"], [0, 1, 2, 3]),
        (["0.0", "0.05", "0.1", "0.15"], [0, 1, 2, 3]),
        (["cam1_0.5", "cam1_0.75", "cam1_1.0", "cam1_1.25"], [0, 1, 2, 3]),
        (["1700000000.5000000", "1700000000.55000000", "1700000000.105000000", "1700000000.155000000"], [0, 1, 2, 3]),
        (["take1.8", "take1.9", "take1.10", "take1.11"], [0, 1, 2, 3]),
        (["1700000000033", "1700000000067", "1700000000100", "1700000000167"], [0, 1, 2, 4]),
        (["1_1700000000033", "2_1700000000067", "3_1700000000100", "5_1700000000167"], [0, 1, 2, 4]),
        (["12-59-58", "12-59-59", "13-00-00", "13-00-01"], [0, 1, 2, 3]),
        (["IMG_20240101_125958", "IMG_20240101_125959", "IMG_20240101_130000"], [0, 1, 2]),
        (["apple", "pear"], [0, 1]),
    ],
)
def test_names_give_the_order_and_the_gaps(stems, expected_indices):
    names = stems[::-1]
    numbering = parse_frame_numbering(names)
    assert [names[index] for index in numbering.order] == stems
    assert list(numbering.frame_indices) == expected_indices


@pytest.mark.parametrize("stems", [["1305031102.175", "1305031102.25"], ["1305031102175", "1305031102250"]])
def test_unix_times_are_stamps(stems):
    assert parse_frame_numbering(stems).stamps == [1305031102_175000000, 1305031102_250000000]


def test_stills_have_no_gaps():
    assert list(parse_frame_numbering(["1", "2", "9"], is_stills=True).frame_indices) == [0, 1, 2]


@pytest.mark.parametrize(
    ("templates", "expected_patterns"),
    [
        (["left_{}", "right_{}"], ["left_*", "right_*"]),
        (["{}L", "{}R"], ["*L", "*R"]),
        (["image_0000000{}_0", "image_0000000{}_1"], ["image_*_0", "image_*_1"]),
        (["cam01_{}", "cam02_{}"], ["cam01_*", "cam02_*"]),
        (["frame_{}"], []),
        (["12-00-0{}", "12-01-0{}"], []),
        (["1700000000_{}00000000", "1700000001_{}00000000"], []),
        (["first_1{}", "second_2{}"], []),
    ],
)
def test_concurrent_series_are_cameras(templates, expected_patterns):
    stems = [template.format(number) for number in range(1, 6) for template in templates]
    assert find_camera_series(stems) == expected_patterns
