use std::fs::{self, Permissions};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::*;
use crate::ErrorKind;

fn write_file(path: &Path, content: &[u8]) -> Result<Finished> {
    write(Destination::Path(path.to_owned()), Compression::None, content, 5000)
}

fn listing(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// Decodes with the codecs' own readers, so that a fault shared by gaul's two sides cannot hide.
fn decode_independently(compression: Compression, stored: &[u8]) -> Vec<u8> {
    let mut decoder: Box<dyn Read> = match compression {
        Compression::None => Box::new(stored),
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        Compression::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
        Compression::Zstd => Box::new(zstd::Decoder::new(stored).unwrap()),
        Compression::Xz => Box::new(liblzma::read::XzDecoder::new_multi_decoder(stored)),
    };
    let mut content = Vec::new();
    decoder.read_to_end(&mut content).unwrap();
    content
}

#[test]
fn compressed_bytes_depend_on_the_content_alone() {
    for codec in CODECS {
        let piece = codec.piece_size();
        for size in [0, 1, piece, 2 * piece + 17] {
            let content = &table(5000).repeat(size / 5000 + 1)[..size];
            let stored = pack(codec, content, 8 * MIB);
            assert!(stored == pack(codec, content, 3000) && stored == pack(codec, content, piece), "{codec} {size}");
            assert_eq!(Compression::from_content(&stored), codec);
            assert!(decode_independently(codec, &stored) == content, "{codec} {size}");
            assert!(read(&in_memory(&stored), 200_000).unwrap() == content, "{codec} {size}");
        }
    }
}

#[test]
fn noise_fits_bgzf_blocks() {
    let mut content = vec![0; 200_000];
    fastrand::Rng::with_seed(1).fill(&mut content);
    assert!(read(&in_memory(&pack(Compression::Gzip, &content, MIB)), MIB).unwrap() == content);
}

#[test]
fn a_file_appears_only_on_commit() {
    let folder = tempfile::tempdir().unwrap();
    let (path, content) = (folder.path().join("out"), table(100_000));
    drop(write_file(&path, &content).unwrap());
    assert!(listing(&folder).is_empty());

    let finished = write_file(&path, &content).unwrap();
    assert!(!path.exists());
    finished.commit().unwrap();
    assert!(fs::read(&path).unwrap() == content);
    assert_eq!(listing(&folder), ["out"]);

    fs::write(folder.path().join("usual"), "").unwrap();
    assert_eq!(mode(&path), mode(&folder.path().join("usual")));
}

#[test]
fn replacing_keeps_the_link_the_mode_and_open_readers() {
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("real"), folder.path().join("link"));
    symlink("real", &link).unwrap();
    write_file(&link, b"old").unwrap().commit().unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o672)).unwrap();

    let mut input = Input::open(&Location::Path(link.clone()), WINDOW_LIMIT).unwrap();
    let finished = write_file(&link, b"newer").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    finished.commit().unwrap();
    assert_eq!((fs::read(&path).unwrap(), mode(&path), link.is_symlink()), (b"newer".to_vec(), 0o672, true));
    assert_eq!(listing(&folder), ["link", "real"]);

    let mut out = Vec::new();
    input.next(MIB, &mut out).unwrap().unwrap().load(&mut out).unwrap();
    assert_eq!(out, b"old");
}

#[test]
fn a_bad_path_fails_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("kept"), "").unwrap();
    fs::set_permissions(folder.path().join("kept"), Permissions::from_mode(0o444)).unwrap();
    symlink("loop", folder.path().join("loop")).unwrap();
    let long = "n".repeat(300);
    let cases = [
        ("kept", "read-only"),
        (".", "it is a folder"),
        ("new/", "it is a folder"),
        ("absent/out", "make its folder"),
        ("loop", "symbolic links"),
        (&long, "too long"),
    ];
    for (name, cause) in cases {
        let error = message(Output::create(Destination::Path(folder.path().join(name)), Compression::None));
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
    assert_eq!(listing(&folder), ["kept", "loop"]);
}

#[test]
fn parked_files_and_their_folders_stay_only_on_success() {
    let top = tempfile::tempdir().unwrap();
    let path = top.path().join("a/b/out");
    for succeeds in [false, true] {
        assert!(listing(&top).is_empty());
        let mut folders = Folders::default();
        folders.create_for(&path).unwrap();
        let mut finished = write_file(&path, b"rows").unwrap();
        finished.park().unwrap();
        assert_eq!(fs::read_dir(top.path().join("a/b")).unwrap().count(), 0);
        if succeeds {
            finished.commit().unwrap();
            folders.keep();
        }
    }
    assert_eq!(listing(top.path().join("a/b")), ["out"]);
    assert_eq!(fs::read(path).unwrap(), b"rows");
}

#[test]
fn a_pipe_is_written_directly_and_in_order() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let path = format!("/dev/fd/{}", writer.as_raw_fd());
    assert!(!Output::create(Destination::Path(path.clone().into()), Compression::None).unwrap().is_retractable());
    let (content, mut received) = (table(2 * MIB), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| reader.read_to_end(&mut received).unwrap());
        let result = write_file(Path::new(&path), &content);
        drop(writer);
        result.unwrap().commit().unwrap();
    });
    assert!(received == content);
}

#[test]
fn an_inherited_descriptor_of_a_file_is_appended_to() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "log\n").unwrap();
    write_file(Path::new(&format!("/dev/fd/{}", file.as_raw_fd())), b"rows\n").unwrap().commit().unwrap();
    assert_eq!(fs::read(&file).unwrap(), b"log\nrows\n");
}

#[test]
fn a_full_disk_is_an_error_that_names_the_path() {
    for compression in [Compression::None, Compression::Gzip] {
        for size in [10, 500_000] {
            let error = write(Destination::Path("/dev/full".into()), compression, &table(size), 5000).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Io);
            assert!(error.message().contains("/dev/full: No space"), "{error}");
        }
    }
}

#[test]
fn a_dropped_job_holds_up_no_other_and_fails_the_output() {
    let folder = tempfile::tempdir().unwrap();
    for compression in [Compression::None, Compression::Gzip] {
        let output = Output::create(Destination::Path(folder.path().join("out")), compression).unwrap();
        assert!(output.is_retractable());
        let [first, second] = [(); 2].map(|()| output.append(table(70_000)));
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| second.complete());
            drop(first);
            assert_eq!(waiting.join().unwrap().is_err(), compression == Compression::Gzip);
        });
        assert!(message(output.finish()).contains("never written"));
        assert!(listing(&folder).is_empty());
    }
}
