use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;

use super::*;

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// One stream, in blocks of 100,000 bytes.
fn bzip2(content: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// `content` as plain gzip, BGZF, bzip2, zstd and xz.
fn archives(content: &[u8]) -> Vec<Vec<u8>> {
    let own = [Compression::Gzip, Compression::Zstd, Compression::Xz].map(|codec| pack(codec, content, MIB));
    [gzip(content), bzip2(content)].into_iter().chain(own).collect()
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>> {
    read(&in_memory(bytes), 70_000)
}

#[test]
fn files_and_pipes_give_the_same_content() {
    let content = table(900_000);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file");
    for stored in archives(&content).into_iter().chain([content.clone()]) {
        fs::write(&file, &stored).unwrap();
        assert!(Location::Path(file.clone()).is_replayable());
        for size in [999, 300_000, 2 * MIB] {
            assert!(read(&Location::Path(file.clone()), size).unwrap() == content);
        }
        let (reader, mut writer) = std::io::pipe().unwrap();
        let pipe = Location::Path(format!("/dev/fd/{}", reader.as_raw_fd()).into());
        assert!(!pipe.is_replayable());
        std::thread::scope(|scope| {
            scope.spawn(move || stored.chunks(777).for_each(|chunk| writer.write_all(chunk).unwrap()));
            assert!(read(&pipe, 100_000).unwrap() == content);
        });
    }
}

#[test]
fn bzip2_blocks_of_every_kind_are_decoded() {
    let mut random = fastrand::Rng::with_seed(5);
    for case in 0..60 {
        let (alphabet, longest_run) = ([1, 2, 15, 16, 17, 256][case % 6], [1, 6, 300][case / 6 % 3]);
        let (period, size) =
            (1 << random.u32(..19), if case < 3 { 2_000_000 } else { random.usize(..1 << (case % 19)) });
        let runs =
            std::iter::repeat_with(|| std::iter::repeat_n(random.u32(..alphabet) as u8, random.usize(1..=longest_run)));
        let content: Vec<u8> = runs.flatten().take(period).collect::<Vec<_>>().into_iter().cycle().take(size).collect();
        let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best());
        encoder.write_all(&content).unwrap();
        assert!(unpack(&encoder.finish().unwrap()).unwrap() == content, "case {case}");
    }
}

#[test]
fn every_member_is_read() {
    let (first, second) = (table(150_000), table(10));
    for ((one, empty), two) in archives(&first).into_iter().zip(archives(b"")).zip(archives(&second)) {
        assert_eq!(unpack(&empty).unwrap(), b"");
        let stored = [&empty[..], &one, &empty.repeat(200), &two, &empty].concat();
        assert!(unpack(&stored).unwrap() == [&first[..], &second].concat());
    }
    let (plain, blocked) = (gzip(&first), pack(Compression::Gzip, &first, MIB));
    assert!(unpack(&[&blocked[..], &plain, &blocked, &plain].concat()).unwrap() == first.repeat(4));

    let skippable = b"\x53\x2a\x4d\x18\x03\0\0\0abc";
    assert_eq!(unpack(&[skippable, &pack(Compression::Zstd, &second, MIB)[..], skippable].concat()).unwrap(), second);
}

#[test]
fn a_cut_at_any_byte_is_an_error() {
    for stored in archives(&table(600)) {
        // "BZh" and "(" are also text.
        let shortest = stored.iter().take(3).take_while(|byte| byte.is_ascii_graphic()).count() + 1;
        for length in shortest..stored.len() {
            let error = message(unpack(&stored[..length]));
            assert!(error.contains("sample") && error.contains("truncated"), "{length} of {}: {error}", stored.len());
        }
    }
}

#[test]
fn no_flipped_bit_changes_the_content_unnoticed() {
    let content = table(120);
    for stored in archives(&content) {
        let stored = stored.repeat(2);
        // A file with a wrong magic number is just another file.
        for bit in Compression::MAGIC_SIZE * 6..stored.len() * 8 {
            let mut damaged = stored.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            match unpack(&damaged) {
                Ok(bytes) => assert_eq!(bytes, content.repeat(2), "bit {bit}"),
                Err(error) => assert!(error.message().contains("sample"), "bit {bit}: {error}"),
            }
        }
    }
}

#[test]
fn only_zeros_may_follow_gzip() {
    let content = table(500);
    for stored in archives(&content) {
        assert!(unpack(&[&stored[..], b"chr1\t100\tintron_variant\n"].concat()).is_err());
        assert!(unpack(&[&stored[..], b"\n"].concat()).is_err());
    }
    for stored in [gzip(&content), pack(Compression::Gzip, &content, MIB)] {
        assert_eq!(unpack(&[&stored[..], &[0; 200_000]].concat()).unwrap(), content);
        assert!(message(unpack(&[&stored[..], &[0; 200_000], &stored].concat())).contains("something else follows"));
    }
}

#[test]
fn bgzf_needs_its_end_marker() {
    let stored = pack(Compression::Gzip, &table(100_000), MIB);
    let cut = &stored[..stored.len() - 28];
    assert!(message(unpack(cut)).contains("end marker"));
    assert!(message(unpack(&[cut, &gzip(b"more")].concat())).contains("end marker"));
}

#[test]
fn a_false_bzip2_magic_number_is_seen_through() {
    for magic in [0x3141_5926_5359_u64, 0x1772_4538_5090] {
        // A block lists the byte values that it uses as bits, so choosing the values spells the number.
        let values: Vec<u8> = (0..48).filter(|bit| magic >> (47 - bit) & 1 == 1).map(|bit| 64 + bit).collect();
        let content = values.repeat(15_000);
        let stored = bzip2(&content);
        let bits: String = stored.iter().map(|byte| format!("{byte:08b}")).collect();
        assert!(bits.matches(&format!("{magic:048b}")).count() >= 3);
        assert!(unpack(&stored).unwrap() == content);
    }
}

#[test]
fn a_lost_bzip2_block_fails_the_stream() {
    let bits: String = bzip2(&table(250_000)).iter().map(|byte| format!("{byte:08b}")).collect();
    let starts: Vec<usize> = bits.match_indices(&format!("{:048b}", 0x3141_5926_5359_u64)).map(|(at, _)| at).collect();
    let end = bits.find(&format!("{:048b}", 0x1772_4538_5090_u64)).unwrap() + 80;
    let kept = [&bits[..starts[1]], &bits[starts[2]..end], "0000000"].concat();
    let stored: Vec<u8> = (0..kept.len() / 8).map(|at| u8::from_str_radix(&kept[at * 8..][..8], 2).unwrap()).collect();
    assert!(message(unpack(&stored)).contains("a stream has the wrong checksum"));
}

#[test]
fn a_bzip2_block_of_long_runs_comes_in_small_blocks() {
    let content = [table(1000), vec![b'N'; 9 * MIB], table(200_000), vec![b' '; 2 * MIB]].concat();
    assert!(unpack(&bzip2(&content)).unwrap() == content);
    assert!(unpack(&bzip2(&vec![b'N'; 2 * MIB])).unwrap() == vec![b'N'; 2 * MIB]);
}

#[test]
fn a_dropped_bzip2_block_cancels_the_later_ones() {
    let mut input = Input::open(&in_memory(&bzip2(&table(250_000))), WINDOW_LIMIT).unwrap();
    let [first, second] = [(); 2].map(|()| input.next(MIB, &mut Vec::new()).unwrap().unwrap());
    drop(first);
    assert!(second.load(&mut Vec::new()).unwrap_err().signal().is_some());
    assert!(input.next(MIB, &mut Vec::new()).is_err());
}

#[test]
fn a_window_past_the_limit_asks_for_more_memory() {
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.window_log(25).unwrap();
    zstd.write_all(b"a\n").unwrap();
    assert!(message(unpack(&zstd.finish().unwrap())).contains("--memory"));

    let mut xz = Input::open(&in_memory(&pack(Compression::Xz, b"a\n", MIB)), 100_000).unwrap();
    assert!(message(xz.next(MIB, &mut Vec::new())).contains("--memory"));
}

#[test]
fn a_file_that_changes_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("busy.tsv");
    for size in [50_000, 500_000] {
        for how in ["shrank", "grew", "was modified"] {
            fs::write(&path, table(size)).unwrap();
            let mut input = Input::open(&Location::Path(path.clone()), WINDOW_LIMIT).unwrap();
            let file = File::options().write(true).open(&path).unwrap();
            match how {
                "shrank" => file.set_len(size as u64 / 2).unwrap(),
                "grew" => file.set_len(size as u64 + 1).unwrap(),
                _ => file.set_modified(std::time::UNIX_EPOCH).unwrap(),
            }
            let mut drain = || {
                while let Some(block) = input.next(40_000, &mut Vec::new())? {
                    block.load(&mut Vec::new())?;
                }
                Ok(())
            };
            assert!(message(drain()).contains(&format!("busy.tsv: it {how}")));
        }
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert!(message(read(&Location::Path(folder.path().into()), MIB)).contains("it is a folder"));
    assert!(message(read(&Location::Path(folder.path().join("absent")), MIB)).contains("absent: No such file"));
    assert!(message(unpack(b"PK\x03\x04 and more")).contains("zip archive"));
    assert!(message(unpack(&gzip(&[&[0; 257][..], b"ustar  \0"].concat()))).contains("tar archive"));
    assert!(message(unpack(&gzip(&gzip(b"a\n")))).contains("compressed twice"));
    for text in ["", "B", "(", "BZh", "PK\tname\n", "é"] {
        assert_eq!(unpack(text.as_bytes()).unwrap(), text.as_bytes());
    }
}
