"""What a test suite needs beside `assert_conforms`. The pytest plugin itself is the package `pytest_warpvet`."""
