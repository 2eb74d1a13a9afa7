from envwire_adapters.identities import by_content


def test_a_data_file_counts_by_its_content_and_an_output_not_at_all(tmp_path):
    def identity(folder, rows, log=""):
        (folder := tmp_path / folder).mkdir()
        (data := folder / "tasks.JSONL").write_text(rows)
        (output := folder / "run.log").write_text(log)
        return by_content({"data": {"files": [str(data)]}, "log": str(output), "work_dir": str(folder), "size": 3})

    assert identity("here", "1") == identity("there", "1", log="started") != identity("changed", "2")
